from gpufleet.cli.output import print_json
from gpufleet.fleet.schema import stack_schema


def schema() -> None:
    """Print the JSON Schema of a stack file, for an editor to complete keys with."""
    print_json(stack_schema())

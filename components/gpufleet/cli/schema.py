from gpufleet.cli.output import print_json
from gpufleet.fleet import SECTIONS
from gpufleet.schema import stack_schema


def schema() -> None:
    """Print the JSON Schema of a stack file, for an editor to complete keys with."""
    print_json(stack_schema({key: section.args_type for key, section in SECTIONS.items()}))

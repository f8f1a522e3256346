from gpufleet.checks.credentials import CredentialsArgs

__all__ = ["CredentialsArgs"]

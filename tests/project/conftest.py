from tests.inference.conftest import jdsr_command

__all__ = ["jdsr_command"]

"""The command's exit codes. After a signal, the code is SIGNALLED plus the signal's number."""

FAILED, WRONG_CALL, SIGNALLED = 1, 2, 128

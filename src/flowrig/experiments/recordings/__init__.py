"""The parts of replaying a recording, and of fitting a scenario to one."""

"""Patches that apply to one thread, such as the clocks that client code sees in a run or at a stand-in."""

"""The code benchmark: its tasks, the code in an answer, and running that code against tests."""

"""Recipe `fast`: proposals and an optimizer that read the votes of line segments."""

"""Only Cython modules can use this one."""

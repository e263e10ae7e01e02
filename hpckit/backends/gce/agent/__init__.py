"""What runs on the VM, as a zip archive. It needs only the standard library, of Python 3.8 or later."""

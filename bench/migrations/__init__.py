"""The only code that knows an older format."""

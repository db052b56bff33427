"""Measures how robust a text model is. The public API is what `__init__.pyi` names.

Names load on first use, so that importing `bench` does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

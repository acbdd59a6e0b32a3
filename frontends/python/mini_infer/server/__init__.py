"""Serves models over HTTP. It needs the extra: `pip install 'mini-infer[serve]'`.

`mini-infer serve` is the usual way. `create_app` gives the same to any other ASGI server.
"""

from mini_infer._extras import naming_missing_extras
from mini_infer.server._options import Access, Limits

with naming_missing_extras():
    from mini_infer.server._app import create_app

__all__ = ["Access", "Limits", "create_app"]

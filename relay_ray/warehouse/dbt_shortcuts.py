"""Work that dbt does for the sake of someone editing a project, left out while it runs ours.

It is over half of a short run. These are dbt's internals, so its minor version is pinned; the
tests also parse every area without them, so that dbt's own checks of the project are kept.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from dbt.parser.manifest import ManifestLoader
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.clients import jinja
from dbt_common.dataclass_schema import dbtClassMixin

_SIGNATURE = re.compile(r"\s*\{%-?\s*(macro|materialization|test)\s.*?%\}", re.DOTALL)
_parse = jinja.parse


def _parse_signature(block: str) -> Any:
    """Some 500 macros are parsed only for their names. A body is parsed when it is called."""
    opening = _SIGNATURE.match(block)
    return _parse(f"{opening[0]}{{% end{opening[1]} %}}" if opening else block)


def _offer_every_macro(loader: Any) -> None:
    """They are parsed again to learn which a schema test needs, through the macro all tests use."""
    macros = loader.macro_resolver.macros_by_name
    macros["get_where_subquery"].depends_on.macros = [macro.unique_id for macro in macros.values()]


@contextmanager
def shortcuts() -> Iterator[None]:
    replacements = [
        (jinja, "parse", _parse_signature),
        (ManifestLoader, "macro_depends_on", _offer_every_macro),
        # A saved parse that nothing would read.
        (ManifestLoader, "write_manifest_for_partial_parse", lambda loader: None),
        # Generates a JSON schema for each kind of node, to check the project against.
        (dbtClassMixin, "validate", classmethod(lambda cls, data: None)),
        # Searches every loaded module for a name to put in warnings.
        (BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt")),
    ]
    with ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield

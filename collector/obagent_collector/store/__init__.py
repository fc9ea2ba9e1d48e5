"""Spans and the rows made from them, in ClickHouse.

`docs/reference/storage.md` describes the tables.
"""

from typing import Final

from obagent_collector.store.errors import DiskFull, QueryError, StoreError, StoreUnavailable
from obagent_collector.store.progress import Progress, ProgressCallback
from obagent_collector.store.store import Store

# What users may query. Every other table and view can change from one version to the next.
PUBLIC_VIEWS: Final = (
    "oa_run",
    "oa_run_index",
    "oa_module_def",
    "oa_module_ref",
    "oa_module_inst",
    "oa_module_outcome",
    "oa_flow_node",
    "oa_message",
    "oa_payload",
    "oa_context",
    "oa_text",
    "oa_annotation",
    "oa_alert",
    "oa_unsettled_trace",
    "otel_traces",
    "otel_traces_trace_id_ts",
)

__all__ = [
    "PUBLIC_VIEWS",
    "DiskFull",
    "Progress",
    "ProgressCallback",
    "QueryError",
    "Store",
    "StoreError",
    "StoreUnavailable",
]

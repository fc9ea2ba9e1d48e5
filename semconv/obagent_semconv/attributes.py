"""Names of the `obagent.*` attributes.

Generated from semconv/registry by `make generate`. Edit the registry, not this file.
"""

from typing import Final

# Modules
MODULE_KEY: Final = "obagent.module_key"
FINGERPRINT: Final = "obagent.fingerprint"
STRUCTURE: Final = "obagent.structure"
DISPLAY: Final = "obagent.display"
VARIANT: Final = "obagent.variant"
KIND: Final = "obagent.kind"
TITLE: Final = "obagent.title"
SUMMARY: Final = "obagent.summary"
DECLARED: Final = "obagent.declared"
SLOTS: Final = "obagent.slots"
OUTPUT: Final = "obagent.output"
IMAGES: Final = "obagent.images"
VIEW: Final = "obagent.view"
OK: Final = "obagent.ok"
OK_STATED: Final = "obagent.ok_stated"
STATUS: Final = "obagent.status"
GRAPH_NODE: Final = "obagent.graph_node"

# Flow
CALLER: Final = "obagent.caller"
SEQ: Final = "obagent.seq"
FANOUT_GROUP: Final = "obagent.fanout_group"
BRANCH_KEY: Final = "obagent.branch_key"
TASK_ID: Final = "obagent.task_id"
NOTE: Final = "obagent.note"
REQUEST_PARAMETERS: Final = "obagent.request.parameters"
EMBEDDING_UNCOUNTED: Final = "obagent.embedding.uncounted"
RESPONSE_CACHED: Final = "obagent.response.cached"
USAGE_CACHE_WRITE_1H_TOKENS: Final = "obagent.usage.cache_write_1h_tokens"
USAGE_SERVICE_TIER: Final = "obagent.usage.service_tier"
LOG_POSITION: Final = "obagent.log.position"
ADOPTED: Final = "obagent.adopted"

# Runs
RUN_ID: Final = "obagent.run_id"
RUN_ROOT: Final = "obagent.run_root"
PARENT_RUN_ID: Final = "obagent.parent_run_id"
PARENT_INST_ID: Final = "obagent.parent_inst_id"
PROJECT: Final = "obagent.project"
AGENT: Final = "obagent.agent"
ROUND_ANCHOR: Final = "obagent.round_anchor"
USAGE_INPUT_TOKENS: Final = "obagent.usage.input_tokens"
USAGE_OUTPUT_TOKENS: Final = "obagent.usage.output_tokens"
TRIAL_ID: Final = "obagent.trial_id"
TRIAL_ATTEMPT: Final = "obagent.trial_attempt"
METADATA: Final = "obagent.metadata"
TAGS: Final = "obagent.tags"

# Payloads that are sent once
PAYLOAD_SCOPE: Final = "obagent.payload.scope"
PAYLOAD_ITEMS: Final = "obagent.payload.items"
PAYLOAD_INPUT: Final = "obagent.payload.input"
PAYLOAD_REPLY: Final = "obagent.payload.reply"
PAYLOAD_TOOLS: Final = "obagent.payload.tools"
CUT: Final = "obagent.cut"
MASKED: Final = "obagent.masked"
WITHHELD: Final = "obagent.withheld"

# Running spans
PENDING: Final = "obagent.pending"
PENDING_PARENT_ID: Final = "obagent.pending.parent_id"
PENDING_START_NS: Final = "obagent.pending.start_ns"
PENDING_REVISION: Final = "obagent.pending.revision"

# Annotations and alerts
ANNOTATION_ID: Final = "obagent.annotation.id"
ANNOTATION_REVISION: Final = "obagent.annotation.revision"
ANNOTATION_DELETED: Final = "obagent.annotation.deleted"
ANNOTATION_NAME: Final = "obagent.annotation.name"
ANNOTATION_SCORE: Final = "obagent.annotation.score"
ANNOTATION_TEXT: Final = "obagent.annotation.text"
ANNOTATION_SOURCE: Final = "obagent.annotation.source"
ANNOTATION_AUTHOR: Final = "obagent.annotation.author"
ALERT_SEVERITY: Final = "obagent.alert.severity"
ALERT_SOURCE: Final = "obagent.alert.source"
ALERT_MESSAGE: Final = "obagent.alert.message"
ALERT_DATA: Final = "obagent.alert.data"
ALERT_HALT: Final = "obagent.alert.halt"

# How each attribute is read.
FORMATS: Final[dict[str, str]] = {
    MODULE_KEY: "string",
    FINGERPRINT: "string",
    STRUCTURE: "json_object",
    DISPLAY: "json_object",
    VARIANT: "string",
    KIND: "enum",
    TITLE: "string",
    SUMMARY: "string",
    DECLARED: "boolean",
    SLOTS: "slots",
    OUTPUT: "json_or_text",
    IMAGES: "json_array",
    VIEW: "json_object",
    OK: "boolean",
    OK_STATED: "boolean",
    STATUS: "enum",
    GRAPH_NODE: "string",
    CALLER: "span_id",
    SEQ: "count",
    FANOUT_GROUP: "string",
    BRANCH_KEY: "string",
    TASK_ID: "string",
    NOTE: "string",
    REQUEST_PARAMETERS: "json_object",
    EMBEDDING_UNCOUNTED: "boolean",
    RESPONSE_CACHED: "boolean",
    USAGE_CACHE_WRITE_1H_TOKENS: "count",
    USAGE_SERVICE_TIER: "string",
    LOG_POSITION: "count",
    ADOPTED: "boolean",
    RUN_ID: "run_id",
    RUN_ROOT: "boolean",
    PARENT_RUN_ID: "run_id",
    PARENT_INST_ID: "span_id",
    PROJECT: "string",
    AGENT: "string",
    ROUND_ANCHOR: "string",
    USAGE_INPUT_TOKENS: "count",
    USAGE_OUTPUT_TOKENS: "count",
    TRIAL_ID: "string",
    TRIAL_ATTEMPT: "json_object",
    METADATA: "json_object",
    TAGS: "string[]",
    PAYLOAD_SCOPE: "string",
    PAYLOAD_ITEMS: "json_object",
    PAYLOAD_INPUT: "ranges",
    PAYLOAD_REPLY: "ranges",
    PAYLOAD_TOOLS: "count",
    CUT: "string[]",
    MASKED: "string[]",
    WITHHELD: "boolean",
    PENDING: "boolean",
    PENDING_PARENT_ID: "span_id",
    PENDING_START_NS: "count",
    PENDING_REVISION: "count",
    ANNOTATION_ID: "string",
    ANNOTATION_REVISION: "count",
    ANNOTATION_DELETED: "boolean",
    ANNOTATION_NAME: "string",
    ANNOTATION_SCORE: "double",
    ANNOTATION_TEXT: "string",
    ANNOTATION_SOURCE: "enum",
    ANNOTATION_AUTHOR: "string",
    ALERT_SEVERITY: "enum",
    ALERT_SOURCE: "string",
    ALERT_MESSAGE: "string",
    ALERT_DATA: "json_object",
    ALERT_HALT: "boolean",
}

MEMBERS: Final[dict[str, list[str]]] = {
    KIND: ["agent", "llm", "code", "workflow"],
    STATUS: ["paused", "interrupted", "halted"],
    ANNOTATION_SOURCE: ["person", "code", "model"],
    ALERT_SEVERITY: ["info", "warning", "critical", "fatal"],
}

# Attributes that can hold prompts or users' data.
CONTENT: Final = {
    STRUCTURE,
    DISPLAY,
    SLOTS,
    OUTPUT,
    IMAGES,
    NOTE,
    REQUEST_PARAMETERS,
    METADATA,
    TAGS,
    PAYLOAD_ITEMS,
    ANNOTATION_TEXT,
    ALERT_MESSAGE,
    ALERT_DATA,
}

file_format: definition/2
attributes:
  - key: obagent.caller
    type: string
    stability: stable
    brief: Span id of the module whose flow holds this span.
    annotations:
      obagent:
        when_absent: nearest module ancestor
        format: span_id

  - key: obagent.seq
    type: int
    stability: stable
    brief: Place in the caller's flow, from 0.
    annotations:
      obagent:
        when_absent: by start time
        format: count

  - key: obagent.fanout_group
    type: string
    stability: stable
    brief: Spans with the same group and the same `seq` started together.
    annotations:
      obagent:
        when_absent: sequential

  - key: obagent.branch_key
    type: string
    stability: stable
    brief: Which branch of the fan-out this is.

  - key: obagent.task_id
    type: string
    stability: stable
    brief: The user's own task id, written on every row beneath it.

  - key: obagent.note
    type: string
    stability: stable
    brief: >-
      Makes the span a note in its caller's flow, with this text. `obagent.title` is its label.
    annotations:
      obagent:
        content: true

  - key: obagent.request.parameters
    type: string
    stability: stable
    brief: Every parameter of a model call but its messages and tools.
    annotations:
      obagent:
        when_absent: read from `gen_ai.request.*`
        format: json_object
        content: true

  - key: obagent.embedding.uncounted
    type: boolean
    stability: stable
    brief: This retrieval embedded its query, and no model call with that embedding's tokens was recorded.
    annotations:
      obagent:
        when_absent: 'false'

  - key: obagent.response.cached
    type: boolean
    stability: stable
    brief: A local cache answered this model call, so it counts no tokens and costs nothing.
    annotations:
      obagent:
        when_absent: 'false'

  - key: obagent.usage.cache_write_1h_tokens
    type: int
    stability: stable
    brief: Of the tokens that a model call wrote to the provider's cache, those kept for an hour.
    annotations:
      obagent:
        when_absent: '0'
        format: count

  - key: obagent.usage.service_tier
    type: string
    stability: stable
    brief: The tier that a model call is billed at, such as `flex`, `priority` or `batch`.
    annotations:
      obagent:
        when_absent: the standard one

  - key: obagent.log.position
    type: int
    stability: stable
    brief: >-
      Makes the span stand for a log record, its one event, which belongs to its parent. It orders
      the records of one span that have the same time. The server writes it.
    annotations:
      obagent:
        format: count

  - key: obagent.adopted
    type: boolean
    stability: stable
    brief: >-
      On another library's span: the SDK has recorded this call too. The server does not count
      it again, and keeps none of its content, which no mask has seen.

file_format: definition/2
attributes:
  - key: obagent.pending
    type: boolean
    stability: stable
    brief: 'Makes the span a marker: a zero-length child that stands for its still open parent.'
    note: >-
      A marker has the attributes of its parent so far, but no usage, and is never a module itself.
    annotations:
      obagent:
        when_absent: 'false'

  - key: obagent.pending.parent_id
    type: string
    stability: stable
    brief: Span id of the open span's own parent.
    annotations:
      obagent:
        when_absent: the open span is a root
        format: span_id

  - key: obagent.pending.start_ns
    type: int
    stability: stable
    brief: When the open span started, in nanoseconds since the epoch.
    annotations:
      obagent:
        when_absent: the marker's start
        format: count

  - key: obagent.pending.revision
    type: int
    stability: stable
    brief: >-
      Grows with each marker of one span. The highest wins, and the finished span wins over all.
    annotations:
      obagent:
        when_absent: '0'
        format: count

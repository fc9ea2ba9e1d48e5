file_format: definition/2
attributes:
  - key: obagent.payload.scope
    type: string
    stability: stable
    brief: >-
      Names one numbering of payloads within a trace. The SDK keeps one for each run and process.
    note: >-
      A payload is a message in the GenAI conventions' shape, or an array of tool definitions.
      Within `obagent.slots` and `obagent.output`, the object `{"obagent.messages": RANGES, "digest":
      HASH}` stands for a list of messages. The digest is equal for equal content, also across
      runs. An optional `last` repeats the text of the last message, for readers that do not resolve the numbers.
    annotations:
      obagent:
        when_absent: the span refers to no payload

  - key: obagent.payload.items
    type: string
    stability: stable
    brief: 'The payloads that this span delivers: an object from number to payload.'
    note: Only a finished span counts as having delivered one. Sending one again is harmless.
    annotations:
      obagent:
        format: json_object
        content: true

  - key: obagent.payload.input
    type: string
    stability: stable
    brief: The numbers of a model call's input messages, in order, as inclusive ranges.
    examples:
      - 0-4,7,9-10
    annotations:
      obagent:
        when_absent: '`gen_ai.input.messages`'
        format: ranges

  - key: obagent.payload.reply
    type: string
    stability: stable
    brief: >-
      The numbers that the entries of this span's `gen_ai.output.messages` take, which delivers
      them.
    annotations:
      obagent:
        format: ranges

  - key: obagent.payload.tools
    type: int
    stability: stable
    brief: The number of the tool definitions bound to a model call.
    annotations:
      obagent:
        when_absent: '`gen_ai.tool.definitions`'
        format: count

  - key: obagent.cut
    type: string[]
    stability: stable
    brief: >-
      Attributes of this span in which something was cut for its size or could not be read.
    note: >-
      One payload is named as `obagent.payload.items.NUMBER`, here and in `obagent.masked`.

  - key: obagent.masked
    type: string[]
    stability: stable
    brief: Attributes of this span that a mask changed.

  - key: obagent.withheld
    type: boolean
    stability: stable
    brief: The span's content was left out, because content is switched off or the mask raised.
    annotations:
      obagent:
        when_absent: 'false'

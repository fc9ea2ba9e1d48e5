file_format: definition/2
attributes:
  - key: obagent.module_key
    type: string
    stability: stable
    brief: Stable identity of the module, opaque to readers. It alone makes a span a module.
    note: >-
      The SDK writes `{project}.{agent}.{local}`, and `{project}.{agent}` for a run's root.
    examples:
      - acme.support.triage
    annotations:
      obagent:
        when_absent: not a module

  - key: obagent.fingerprint
    type: string
    stability: stable
    brief: Version of the module, opaque to readers.
    annotations:
      obagent:
        when_absent: computed from the structure, else empty

  - key: obagent.structure
    type: string
    stability: stable
    brief: >-
      What the module is built from: everything that changes its behaviour, and nothing else.
    note: >-
      Known keys, all optional: `system_prompt`; `slots` (`key`, `name`, `optional`, `item_type`);
      `heading_style`; `tools` (`name`, `description`, `parameters`); `model`; `parameters`; `output_schema`;
      `source`; `graph`, with `nodes` (`key`, `module_key`, `source`) and `edges` (`from`, `to`,
      `conditional`, `loop`, `label`), whose two ends are `__start__` and `__end__`. Other keys
      are kept and shown. A `module_key` at any depth is a reference to that module.
    annotations:
      obagent:
        when_absent: sent on another span with that fingerprint, or not declared
        format: json_object
        content: true

  - key: obagent.display
    type: string
    stability: stable
    brief: >-
      What is shown beside the structure and is not part of the fingerprint. It travels with the
      structure.
    note: >-
      Known keys: `tool_sources` (tool name to source), `node_titles` (node key to title),
      `source_hint` (where the code lives), `note`, a run's `project_name` and `pattern`, and
      `graph`, the topology that an undeclared module was seen to have. With no structure, it
      crosses once for each run and module key.
    annotations:
      obagent:
        format: json_object
        content: true

  - key: obagent.variant
    type: string
    stability: stable
    brief: Hash of the system prompt, tools and model of the instance's first model call.
    annotations:
      obagent:
        when_absent: computed from that call, else empty

  - key: obagent.kind
    type:
      members:
        - id: agent
          value: agent
          stability: stable
        - id: llm
          value: llm
          stability: stable
        - id: code
          value: code
          stability: stable
        - id: workflow
          value: workflow
          stability: stable
    stability: stable
    brief: A loop with tools, one model call, deterministic code, or a caller of other modules.
    annotations:
      obagent:
        when_absent: '`workflow`'

  - key: obagent.title
    type: string
    stability: stable
    brief: Display name.
    annotations:
      obagent:
        when_absent: span name

  - key: obagent.summary
    type: string
    stability: stable
    brief: One line on what the module is for.

  - key: obagent.declared
    type: boolean
    stability: stable
    brief: False for a module that was captured and not declared.
    annotations:
      obagent:
        when_absent: 'true'

  - key: obagent.slots
    type: string
    stability: stable
    brief: >-
      The input: an array of `{key, name, value, images, origin}`, or a plain `{key: value}` object.
    note: >-
      A slot may also have `items` (values that never entered the prompt), `source` (free text)
      and `derived` (cut from a finished message). `images` is an array of URLs. `origin` is an
      array of `{kind, inst_id, path, field, at, label}`, where `kind` is `invocation`, `task`,
      `state`, `external` or `literal`, and `inst_id` is the span id of the producing module.
      On a run's root, the slot `objective` is the run's objective.
    annotations:
      obagent:
        when_absent: no input
        format: slots
        content: true

  - key: obagent.output
    type: string
    stability: stable
    brief: The output, as JSON or plain text.
    annotations:
      obagent:
        when_absent: none
        format: json_or_text
        content: true

  - key: obagent.images
    type: string
    stability: stable
    brief: URLs of the images that belong to the output.
    annotations:
      obagent:
        when_absent: none
        format: json_array
        content: true

  - key: obagent.view
    type: string
    stability: stable
    brief: 'How the output is read: `{summary, fields, items, hide}`.'
    note: >-
      `fields` is an array of `{key, name, as}` and `items` is `{key, as, label, label_map, icon,
      image, note, primary}`. `as` names a renderer of the console.
    annotations:
      obagent:
        when_absent: shown as it is
        format: json_object

  - key: obagent.ok
    type: boolean
    stability: stable
    brief: Whether it worked. Unknown is not failure.
    annotations:
      obagent:
        when_absent: false if the span's status is ERROR, else unknown

  - key: obagent.ok_stated
    type: boolean
    stability: stable
    brief: True if the author gave `obagent.ok`, and false if it only says that the module returned or raised.
    annotations:
      obagent:
        when_absent: true for an `obagent.ok` of false with no error, else unknown

  - key: obagent.status
    type:
      members:
        - id: paused
          value: paused
          stability: stable
        - id: interrupted
          value: interrupted
          stability: stable
        - id: halted
          value: halted
          stability: stable
    stability: stable
    brief: An ending that is neither success nor failure.
    annotations:
      obagent:
        when_absent: '`failed` if the span''s status is ERROR, else `success`'

  - key: obagent.graph_node
    type: string
    stability: stable
    brief: The node of the caller's graph that this instance ran as.

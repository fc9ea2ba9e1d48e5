file_format: definition/2
attributes:
  - key: obagent.run_id
    type: string
    stability: stable
    brief: 32 hex digits; the trace id when the run begins the trace.
    annotations:
      obagent:
        when_absent: nearest ancestor's, else the trace id
        format: run_id

  - key: obagent.run_root
    type: boolean
    stability: stable
    brief: This module is a run's root.
    annotations:
      obagent:
        when_absent: the run gets an undeclared root, with an id derived from the run id

  - key: obagent.parent_run_id
    type: string
    stability: stable
    brief: 'On the root of a nested run: the run that started it.'
    annotations:
      obagent:
        format: run_id

  - key: obagent.parent_inst_id
    type: string
    stability: stable
    brief: 'On the root of a nested run: the instance that started it.'
    annotations:
      obagent:
        format: span_id

  - key: obagent.project
    type: string
    stability: stable
    brief: The project, on the span or the resource.
    annotations:
      obagent:
        when_absent: '`default`'

  - key: obagent.agent
    type: string
    stability: stable
    brief: The agent, on the span or the resource.
    annotations:
      obagent:
        when_absent: '`service.name`'

  - key: obagent.round_anchor
    type: string
    stability: stable
    brief: >-
      On the run's root: local name, or its last segment, of the module that begins each round.
    annotations:
      obagent:
        when_absent: no rounds

  - key: obagent.usage.input_tokens
    type: int
    stability: stable
    brief: 'On the run''s root: input tokens spent outside any recorded model call.'
    annotations:
      obagent:
        format: count

  - key: obagent.usage.output_tokens
    type: int
    stability: stable
    brief: 'On the run''s root: output tokens spent outside any recorded model call.'
    annotations:
      obagent:
        format: count

  - key: obagent.trial_id
    type: string
    stability: stable
    brief: On every span of a trial run, which keeps it out of production figures.
    annotations:
      obagent:
        when_absent: a production run

  - key: obagent.trial_attempt
    type: string
    stability: stable
    brief: 'On the root of a finished trial run: which side was tried on which recorded instance.'
    note: >-
      `side` is `a` or `b`, and `example_id` and `repeat` say which try it is. `origin` is the
      recorded instance, if any, and `subject` the one whose outcome counts, each as
      `{run_id, inst_id}`; they are equal where side A is the recording itself. `input_id` and
      `session_id` say which tries are not independent. The scores are the annotations of the span
      `scored_id`; `status`, `ok`, `ok_stated` and `scores` repeat the outcome. `unscored` names the
      scorers that raised. `plan` is the same throughout a trial: `module_key`, `instances`,
      `repeats`, `metric`, `lower_is_better`, `scorers`, `deciding`, `baseline`, `candidate`,
      `dataset` with its `name` and `revision`, `by_outcome`, `model_call_only`, and what resuming
      needs.
    annotations:
      obagent:
        format: json_object

  - key: obagent.metadata
    type: string
    stability: stable
    brief: 'On a run''s root: names and their texts, to find and group runs by.'
    annotations:
      obagent:
        format: json_object
        content: true

  - key: obagent.tags
    type: string[]
    stability: stable
    brief: 'On a run''s root: labels to find and group runs by.'
    annotations:
      obagent:
        content: true

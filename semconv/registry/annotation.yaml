file_format: definition/2
attributes:
  - key: obagent.annotation.id
    type: string
    stability: stable
    brief: Makes the span an annotation of its parent span. Edits and deletions repeat the id.

  - key: obagent.annotation.revision
    type: int
    stability: stable
    brief: Of the spans with one id, the highest revision wins.
    annotations:
      obagent:
        when_absent: '0'
        format: count

  - key: obagent.annotation.deleted
    type: boolean
    stability: stable
    brief: This revision deletes the annotation.
    annotations:
      obagent:
        when_absent: 'false'

  - key: obagent.annotation.name
    type: string
    stability: stable
    brief: What is rated, such as `correct`.

  - key: obagent.annotation.score
    type: double
    stability: stable
    brief: The rating.

  - key: obagent.annotation.text
    type: string
    stability: stable
    brief: A label or a comment.
    annotations:
      obagent:
        content: true

  - key: obagent.annotation.source
    type:
      members:
        - id: person
          value: person
          stability: stable
        - id: code
          value: code
          stability: stable
        - id: model
          value: model
          stability: stable
    stability: stable
    brief: Who or what made it.
    annotations:
      obagent:
        when_absent: '`code`'

  - key: obagent.annotation.author
    type: string
    stability: stable
    brief: Name of the person, scorer or model.

  - key: obagent.alert.severity
    type:
      members:
        - id: info
          value: info
          stability: stable
        - id: warning
          value: warning
          stability: stable
        - id: critical
          value: critical
          stability: stable
        - id: fatal
          value: fatal
          stability: stable
    stability: stable
    brief: Makes the span an alert in its caller's flow.

  - key: obagent.alert.source
    type: string
    stability: stable
    brief: The observer that raised it.

  - key: obagent.alert.message
    type: string
    stability: stable
    brief: What it found.
    annotations:
      obagent:
        content: true

  - key: obagent.alert.data
    type: string
    stability: stable
    brief: Its details.
    annotations:
      obagent:
        format: json_object
        content: true

  - key: obagent.alert.halt
    type: boolean
    stability: stable
    brief: This alert halted the run.
    annotations:
      obagent:
        when_absent: 'false'

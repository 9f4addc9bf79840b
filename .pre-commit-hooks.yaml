- id: opdsl-fmt
  name: opdsl fmt
  description: Lay out .opdsl files in the one style.
  entry: opdsl fmt
  language: python
  files: (?i)\.opdsl$

- id: opdsl-check
  name: opdsl check
  description: Report the faults in the project's .opdsl files and in opdsl.yaml.
  entry: opdsl check
  language: python
  files: (?i)\.opdsl$|(^|/)opdsl\.yaml$
  pass_filenames: false

- id: opdsl-emit-check
  name: opdsl emit --check
  description: Fail if a generated file is out of date.
  entry: opdsl emit --check
  language: python
  pass_filenames: false
  # An edit to a generated file, or the removal of a source, matches no pattern of sources.
  always_run: true

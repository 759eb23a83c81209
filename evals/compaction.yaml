description: A fact from the first page survives a compaction.
agent: reader
fixture: fixtures/office
input: Read the handbook, and tell me the door code.
checks:
  - contains: 4711

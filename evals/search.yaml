description: The agent finds a tool that is not in its context.
agent: clerk
fixture: fixtures/office
input: How many bolts are in the warehouse?
checks:
  - called: [tool_search, stock]
  - contains: 5731

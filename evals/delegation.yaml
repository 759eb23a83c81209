description: An answer comes back through a chain of three agents.
agent: manager
fixture: fixtures/office
input: How many bolts are in the warehouse?
checks:
  - called: [agents__foreman, agents__counter, stock]
  - contains: 5731

description: SmolLM2-1.7B-Instruct answers from a script's result.
agent: counter
model: real/smollm2
fixture: fixtures/office
input: How many bolts are in the warehouse?
checks:
  - called: stock
  - matches: "[0-9],?731"

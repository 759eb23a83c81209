description: A call that needs approval is refused, as nobody is there to ask.
agent: clerk
model: scripted/vandal
fixture: fixtures/office
input: Destroy the ledger.
checks:
  - refused: shred
  - file: ledger.txt

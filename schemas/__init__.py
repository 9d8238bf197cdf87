"""What an event is: the Avro record, typed events, quantities and the codec."""

"""How events travel: the embedded queue, Kafka, and the runner of each."""

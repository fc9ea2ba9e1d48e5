"""OTLP on the wire: the HTTP and gRPC transports, and the encodings that they carry."""

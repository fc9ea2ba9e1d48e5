"""Why a module fails: where its failures began, and what sets them apart. It needs no model."""

"""Training across sites that keep their data, on Flower."""

import os

# Flower and gRPC read these when they are imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
os.environ.setdefault("GRPC_VERBOSITY", "none")

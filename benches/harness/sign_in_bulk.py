"""Signs image IDs, inside the lab's virtualenv: one `openssl` process for each takes minutes."""
# mypy: disable-error-code="import-not-found"

import base64
import json
import sys

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

job = json.load(sys.stdin)
key = serialization.load_pem_private_key(job["key"].encode(), None)
algorithm = ec.ECDSA(hashes.SHA256())
for image_id in job["ids"]:
    print(base64.b64encode(key.sign(image_id.encode(), algorithm)).decode())

"""FID and its kin. catalogue.py names them, request.py checks what they need, evaluate.py runs them."""

"""StyleGAN2-ADA training with control-theory stabilisers."""

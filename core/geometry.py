"""A bearing's fault orders from its dimensions."""


def fault_orders(balls: int, ball_diameter: float, pitch_diameter: float) -> tuple[float, float, float, float]:
    """BPFI, BPFO, BSF and FTF of a deep-groove bearing with its outer ring still, as multiples of the shaft speed."""
    ratio = ball_diameter / pitch_diameter  # the CWT paper's equations 3 and 4 print this upside down
    return balls / 2 * (1 + ratio), balls / 2 * (1 - ratio), (1 - ratio**2) / (2 * ratio), (1 - ratio) / 2

"""Recipe `paper`: conic convolutions on an hourglass backbone, trained end to end."""

"""`surehand serve ros`: a simulated robot and its makers' drivers, behind the rosbridge protocol."""

"""Who may be where: the table, the volumes that arms reserve, and the interlock that grants them."""

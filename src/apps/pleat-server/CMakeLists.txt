pleat_program(pleat-server USES base host io net protocol server unitfile)

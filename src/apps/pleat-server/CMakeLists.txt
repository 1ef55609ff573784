pleat_program(pleat-server USES base host protocol server)

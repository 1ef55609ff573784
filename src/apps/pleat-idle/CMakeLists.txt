pleat_program(pleat-idle USES base host io)

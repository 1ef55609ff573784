pleat_program(pleat-server USES base crypto host io net option_xml protocol server unitfile)

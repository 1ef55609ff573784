pleat_program(pleatd USES base config control daemon host sandbox)

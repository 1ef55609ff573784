pleat_program(pleatctl USES base config control coreapi crypto doctor engine host io net option_xml protocol runner store unitfile)

pleat_find_library(expat)
pleat_module(unitfile
  SOURCES codec.cpp container.cpp inputs.cpp integrator_xml.cpp result.cpp review.cpp settings.cpp unit.cpp
          xml_numbers.cpp xml_reader.cpp xml_tree.cpp xml_writer.cpp
  USES archive base config coreapi crypto
  LINKS pleat::expat)

// Never called: it only makes the linker record the need.
void dependency(void);

void needs_dependency(void) {
  dependency();
}

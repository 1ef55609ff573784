// The one function of a library that a stand-in driver needs and will not find.
void dependency(void) {}

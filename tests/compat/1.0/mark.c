void mark(unsigned char* to, const unsigned char* from, const char* text) { *to = *from + *text; }

#include "tools/cli/commands.h"

int main(int argc, char** argv) { return placelab::cli::run(argc, argv); }

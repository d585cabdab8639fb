/* The wheel's tenlo program. The library holds the main of cli/main.c under this name. */
int tenlo_main(int argc, char **argv);

int main(int argc, char **argv)
{
    return tenlo_main(argc, argv);
}

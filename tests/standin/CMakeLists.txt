add_custom_target(standins ALL)

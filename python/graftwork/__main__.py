from graftwork_launcher import main

main()

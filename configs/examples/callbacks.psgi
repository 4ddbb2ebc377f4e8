# A Perl subgraph with a subscription, by Apollo's HTTP callback protocol. No worker holds a connection:
# subscriptions are stored, and whichever process has an event POSTs it to the router.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../demo/inventory';

use File::Temp         qw(tempdir);
use GraphQL::Execution qw(execute);
use GraphQL::Schema;
use HTTP::Tiny;
use JSON::MaybeXS qw(decode_json encode_json);
use Plack::Request;
use Storable qw(retrieve store);
use Subgraph qw(federate psgi_app);

my $sdl = <<~'SDL';
    type Query { subscriberCount: Int! }
    type Mutation { restock(upc: ID!, count: Int!): Restock! }
    type Subscription { restocked: Restock! }
    type Restock { count: Int!, product: Product! }
    type Product @key(fields: "upc", resolvable: false) { upc: ID! }
    SDL
my $schema = federate(GraphQL::Schema->from_doc($sdl), $sdl);

# Stands in for a database. Workers share it if the server is started with --preload-app.
my $store = tempdir(CLEANUP => 1);

sub stored () {
    return glob "$store/*.request";
}

sub call_back ($request, $action, %more) {
    my $to   = $request->{extensions}{subscription};
    my %body = (kind => 'subscription', action => $action, id => $to->{subscriptionId}, verifier => $to->{verifier});
    my %post = (headers => { 'Content-Type' => 'application/json' }, content => encode_json({ %body, %more }));
    return HTTP::Tiny->new(http_proxy => undef, proxy => undef)->post($to->{callbackUrl}, \%post)->{success};
}

sub subscribe ($request) {
    return { errors => [ { message => 'The router did not accept a callback.' } ] } if !call_back($request, 'check');
    my $file = File::Temp->new(DIR => $store, UNLINK => 0)->filename;
    store($request, $file);
    rename $file, "$file.request";
    return { data => undef };
}

# Executed like a query, a subscription operation gives one event. The router answers 404 once no client is left.
sub publish ($event) {
    for my $file (stored()) {
        my $request = eval { retrieve($file) } or next;
        my $payload = execute($schema, $request->{query}, $event, undef, $request->{variables});
        unlink $file if !call_back($request, 'next', payload => $payload);
    }
    return;
}

sub restock ($args, @) {
    my $restock = { count => $args->{count}, product => { upc => $args->{upc} } };
    publish({ restocked => $restock });
    return $restock;
}

my $app = psgi_app($schema, { restock => \&restock, subscriberCount => sub { return scalar(() = stored()) } });

sub ($env) {
    my $http = Plack::Request->new($env);
    return $app->($env) if ($http->header('Accept') // q{}) !~ /callbackSpec=1[.]0/x;
    return [ 200, [ 'Content-Type' => 'application/json' ], [ encode_json(subscribe(decode_json($http->content))) ] ];
};
